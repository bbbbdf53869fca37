"""A wire-format conformance suite for LLM adapters.

Importing this package loads the contract alone, and nothing from outside the standard library.
"""

from conformance.contract import (
    Adapter,
    Delta,
    DeltaKind,
    ErrorKind,
    Image,
    Message,
    OnDelta,
    Origin,
    Part,
    ProviderError,
    Reasoning,
    Refusal,
    Reply,
    ReplyPart,
    Request,
    Role,
    Stop,
    Target,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Unsupported,
    Usage,
)

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "Delta",
    "DeltaKind",
    "ErrorKind",
    "Image",
    "Message",
    "OnDelta",
    "Origin",
    "Part",
    "ProviderError",
    "Reasoning",
    "Refusal",
    "Reply",
    "ReplyPart",
    "Request",
    "Role",
    "Stop",
    "Target",
    "Text",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Unsupported",
    "Usage",
]

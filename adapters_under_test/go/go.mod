module example.com/messages-adapter

go 1.24

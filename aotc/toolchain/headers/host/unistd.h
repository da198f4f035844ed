// Device code can use nothing of it.

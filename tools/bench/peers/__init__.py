"""What a user could assemble instead of nctr. Each module is a server, started with a bundle's folder."""

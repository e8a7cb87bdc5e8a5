"""One module per command. Importing a module registers its command on the application."""

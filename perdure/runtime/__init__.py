"""An app folder, loaded and joined to the services that it runs on."""

"""What a role's model is told and can do."""

"""The app's versions, and which serves each tenant."""

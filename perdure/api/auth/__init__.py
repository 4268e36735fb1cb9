"""Reading a request's credential, and naming the action that a route needs."""

"""Serving requests that an OpenAI SDK made, with one of the app's models, whichever API that model speaks."""

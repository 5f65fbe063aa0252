"""The Gradio app, which serves the player and passes its requests to the worker."""

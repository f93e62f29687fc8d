"""The one exception that users are meant to see."""


class NeuralPlaneError(Exception):
    """A fault in the input or the environment. The message is one line that names the cause and the remedy."""

"""The providers' APIs, to and from our messages."""

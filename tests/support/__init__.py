"""Generated images, throw-away projects and loopback servers for the tests."""

"""The providers that come with niceeval."""

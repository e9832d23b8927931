"""The HTTP API.

The name of a route's function is its OpenAPI `operationId`, on which generated clients depend, and its docstring is
its description.
"""

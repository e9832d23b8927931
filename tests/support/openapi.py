"""Reading the OpenAPI document, and running its examples."""

import jsonschema_rs


def list_operations(document):
    """Return the method, path and description of each operation, in the document's order."""
    return [
        (method, path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]


def list_schema_errors(document, schema, value):
    """Return a message for each way in which `value` does not fit `schema`, a part of `document`."""
    validator = jsonschema_rs.Draft202012Validator(
        schema | {"components": document["components"]}, validate_formats=True
    )
    return [f"{error.instance_path}: {error.message:.200}" for error in validator.iter_errors(value)]


def check_examples(client):
    """Send each operation's example to the demo through `client`, and check the response against its schema."""
    document = client.get("/openapi.json").json()
    failures = {}
    for method, path, operation in list_operations(document):
        arguments = {"path": {}, "query": {}}
        for parameter in operation.get("parameters", []):
            if "example" in parameter:
                arguments[parameter["in"]][parameter["name"]] = parameter["example"]
        body = (
            operation["requestBody"]["content"]["application/json"]["example"] if "requestBody" in operation else None
        )
        response = client.request(method, path.format(**arguments["path"]), params=arguments["query"], json=body)
        content = operation["responses"]["200"]["content"].get("application/json")
        if response.status_code != 200:
            failures[method, path] = response.text
        elif content and (errors := list_schema_errors(document, content["schema"], response.json())):
            failures[method, path] = errors[:3]
    assert failures == {}, failures

-- Google Analytics' list of parameters or user properties as {key, value} pairs. Of a value's four typed fields, one is set.
CREATE MACRO analytics_pairs(parameters) AS list_transform(
    from_json(parameters, '[{"key": "VARCHAR", "value": "JSON"}]'),
    lambda parameter: {
        'key': parameter.key,
        'value': coalesce(
            parameter.value ->> 'string_value',
            parameter.value ->> 'int_value',
            parameter.value ->> 'double_value',
            parameter.value ->> 'float_value'
        )
    }
);

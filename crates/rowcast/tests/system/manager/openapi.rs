//! Holds answers against the OpenAPI document. Unlike a validator, it also refuses a field that is not described.

use std::sync::LazyLock;

use serde_json::Value;

pub static DOCUMENT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../../../server/src/http/openapi.json")).unwrap());

#[track_caller]
pub fn assert_described(method: &str, target: &str, answer: &Value) {
    let mut parts = Vec::from_iter(target.split('?').next().unwrap().split('/'));
    if parts.len() > 4 {
        parts[3] = "{name}";
    }
    let response = resolved(&DOCUMENT["paths"][parts.join("/")][method]["responses"]["200"]);
    check(&response["content"]["application/json"]["schema"], answer, target);
}

fn resolved(part: &Value) -> &Value {
    part["$ref"].as_str().map_or(part, |target| DOCUMENT.pointer(&target[1..]).unwrap())
}

fn check(schema: &Value, value: &Value, place: &str) {
    let schema = resolved(schema);
    // The document has these only as a schema or null.
    if let Some(choices) = schema.get("anyOf") {
        return check(&choices[usize::from(value.is_null())], value, place);
    }
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| check(&schema["items"], item, place));
            "array"
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| {
                check(&schema["properties"][name], field, &format!("{place}.{name}"))
            });
            "object"
        }
    };
    let lists = |list: &Value, wanted: &Value| list.as_array().is_some_and(|list| list.contains(wanted));
    assert!(
        schema["type"] == kind || lists(&schema["type"], &kind.into()),
        "{place} is {value}, and not {schema}"
    );
    assert!(
        schema.get("enum").is_none_or(|known| lists(known, value)),
        "{place} is {value}, and not {schema}"
    );
}

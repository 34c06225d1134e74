//! The procedures of `DBMS_YSTREAM_ADM`: their declarations, and the checks that follow from those.
//! Rights, states and ranges are the instance's to check.

use rowcast_streams::{Caller, Instance, Warnings};

use super::error::{Result, SqlError, State, shortened};
use super::syntax::Call;
use super::value::{Type, Value};

pub const PACKAGE: &str = "DBMS_YSTREAM_ADM";

pub struct Procedure {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    run: fn(&Instance, &Caller, &Arguments) -> rowcast_model::Result<Warnings>,
}

pub struct Parameter {
    pub name: &'static str,
    declared: Declared,
    is_nullable: bool,
    /// The default is FALSE for a boolean, and else NULL.
    pub has_default: bool,
}

#[derive(Clone, Copy)]
enum Declared {
    Varchar(usize),
    Bigint,
    Bool,
}

const fn required(name: &'static str, declared: Declared) -> Parameter {
    Parameter { name, declared, is_nullable: false, has_default: false }
}

const fn nullable(name: &'static str, declared: Declared) -> Parameter {
    Parameter { is_nullable: true, ..required(name, declared) }
}

const fn optional(name: &'static str, declared: Declared) -> Parameter {
    Parameter { has_default: true, ..nullable(name, declared) }
}

const NAME: Declared = Declared::Varchar(64);
const LIST: Declared = Declared::Varchar(4096);
const SERVER_NAME: Parameter = required("SERVER_NAME", NAME);
const LISTS: &[Parameter] = &[SERVER_NAME, nullable("TABLE_NAMES", LIST), nullable("SCHEMAS", LIST)];

pub static PROCEDURES: [Procedure; 10] = [
    Procedure {
        name: "CREATE",
        parameters: &[SERVER_NAME, optional("CONNECT_USER", NAME), optional("START_SCN", Declared::Bigint)],
        run: |instance, caller, given| {
            instance.create(caller, given.text(0), given.text_or_null(1), given.integer(2))
        },
    },
    Procedure {
        name: "ADD_TABLES",
        parameters: LISTS,
        run: |instance, caller, given| {
            instance.add_tables(caller, given.text(0), given.text(1), given.text(2))
        },
    },
    Procedure {
        name: "DROP_TABLES",
        parameters: LISTS,
        run: |instance, caller, given| {
            instance.drop_tables(caller, given.text(0), given.text(1), given.text(2))
        },
    },
    Procedure {
        name: "SET_PARAMETER",
        parameters: &[SERVER_NAME, required("PARAMETER", NAME), required("VALUE", NAME)],
        run: |instance, caller, given| {
            instance.set_parameter(caller, given.text(0), given.text(1), given.text(2))
        },
    },
    Procedure {
        name: "START",
        parameters: &[SERVER_NAME],
        run: |instance, caller, given| instance.start(caller, given.text(0)),
    },
    Procedure {
        name: "TEST",
        parameters: &[SERVER_NAME, required("TARGET_SCN", Declared::Bigint)],
        run: |instance, caller, given| {
            instance.test(caller, given.text(0), given.integer(1).unwrap_or_default())
        },
    },
    Procedure {
        name: "STOP",
        parameters: &[SERVER_NAME, Parameter { has_default: true, ..required("FORCE", Declared::Bool) }],
        run: |instance, caller, given| instance.stop(caller, given.text(0), given.is_true(1)),
    },
    Procedure {
        name: "DROP",
        parameters: &[SERVER_NAME],
        run: |instance, caller, given| instance.drop_stream(caller, given.text(0)),
    },
    Procedure {
        name: "SNAPSHOT",
        parameters: &[SERVER_NAME, optional("TABLE_NAMES", LIST)],
        run: |instance, caller, given| instance.snapshot(caller, given.text(0), given.text(1)),
    },
    Procedure {
        name: "RESET_SOURCE",
        parameters: &[],
        run: |instance, caller, _| instance.reset_source(caller),
    },
];

/// Checked values, in the order of the declaration.
struct Arguments(Vec<Value>);

impl Arguments {
    fn text_or_null(&self, index: usize) -> Option<&str> {
        if let Some(Value::Text(text)) = self.0.get(index) { Some(text) } else { None }
    }

    fn text(&self, index: usize) -> &str {
        self.text_or_null(index).unwrap_or_default()
    }

    fn integer(&self, index: usize) -> Option<i64> {
        if let Some(Value::Integer(number)) = self.0.get(index) { Some(*number) } else { None }
    }

    fn is_true(&self, index: usize) -> bool {
        self.0.get(index) == Some(&Value::Boolean(true))
    }
}

pub fn run(instance: &Instance, caller: &Caller, call: &Call, parameters: &[Value]) -> Result<Warnings> {
    instance.require_capture(&caller.user)?;
    let checked = call.procedure.parameters.iter().zip(&call.arguments).map(|(parameter, argument)| {
        let Some(argument) = argument else { return Ok(Value::Null) };
        parameter.check(argument.evaluate(parameters)?).map_err(|error| error.at(argument.offset))
    });
    Ok((call.procedure.run)(instance, caller, &Arguments(checked.collect::<Result<_>>()?))?)
}

impl Procedure {
    pub fn signature(&self) -> String {
        let parameters: Vec<String> = self.parameters.iter().map(Parameter::declaration).collect();
        format!("{PACKAGE}.{}({})", self.name, parameters.join(", "))
    }
}

impl Parameter {
    pub fn kind(&self) -> Type {
        match self.declared {
            Declared::Varchar(_) => Type::Text,
            Declared::Bigint => Type::Integer,
            Declared::Bool => Type::Boolean,
        }
    }

    fn declaration(&self) -> String {
        let (kind, default) = match self.declared {
            Declared::Varchar(length) => (format!("VARCHAR({length})"), " DEFAULT NULL"),
            Declared::Bigint => ("BIGINT".into(), " DEFAULT NULL"),
            Declared::Bool => ("BOOL".into(), " DEFAULT FALSE"),
        };
        format!("{} {kind}{}", self.name.to_lowercase(), if self.has_default { default } else { "" })
    }

    fn check(&self, value: Value) -> Result<Value> {
        let name = self.name.to_lowercase();
        let wanted = match self.declared {
            Declared::Varchar(_) => "a string",
            Declared::Bigint => "a whole number",
            Declared::Bool => "TRUE or FALSE",
        };
        let refuse = |state, problem: &str| {
            Err(SqlError::new(state, format!("{name} {problem}"), format!("give {wanted}")))
        };
        match (value.towards(self.kind()), self.declared) {
            (Value::Null, _) if self.is_nullable => Ok(Value::Null),
            (Value::Null, _) => refuse(State::NULL, "must not be NULL"),
            (Value::Text(text), Declared::Varchar(_)) if text.contains('\0') => {
                Err(SqlError::new(State::ENCODING, format!("{name} holds a NUL character"), "remove it"))
            }
            (Value::Text(text), Declared::Varchar(limit)) if text.chars().count() > limit => {
                let message = format!("{name} has {} characters, and may have {limit}", text.chars().count());
                let fix = if limit > 64 { "split the list over several calls" } else { "shorten it" };
                Err(SqlError::new(State::TOO_LONG, message, fix))
            }
            (value @ Value::Text(_), Declared::Varchar(_))
            | (value @ Value::Integer(_), Declared::Bigint)
            | (value @ Value::Boolean(_), Declared::Bool) => Ok(value),
            (Value::Text(text), Declared::Bigint) if is_whole_number(&text) => {
                let message = format!("{name} is out of range for BIGINT");
                Err(SqlError::new(
                    State::OUT_OF_RANGE,
                    message,
                    format!("give a number from 0 to {}", i64::MAX),
                ))
            }
            (Value::Boolean(_), _) => refuse(State::WRONG_TYPE, &format!("must be {wanted}, not a boolean")),
            (value, _) => {
                let found = shortened(&value.into_text().unwrap_or_default());
                refuse(State::WRONG_TYPE, &format!("must be {wanted}, not {found:?}"))
            }
        }
    }
}

fn is_whole_number(text: &str) -> bool {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

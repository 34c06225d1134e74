//! Calls of procedures, and the values that they take.

use super::cursor::Cursor;
use super::lexer::Kind;
use crate::sql::error::{Result, SqlError, State, suggestion_or_list};
use crate::sql::procedures::{PACKAGE, PROCEDURES, Procedure};
use crate::sql::value::{Type, Value};

const MAX_DEPTH: usize = 32;
/// Far above every declared length; it only stops `$1 || $1 || ...` from filling memory.
const MAX_JOINED_BYTES: usize = 1 << 20;

pub struct Call {
    pub procedure: &'static Procedure,
    /// One for each parameter of the procedure; `None` takes the default.
    pub arguments: Vec<Option<Expression>>,
    /// Written with no `EXEC` or `CALL`, as in a block.
    pub is_bare: bool,
}

/// One operand, or several joined by `||`.
pub struct Expression {
    operands: Vec<Operand>,
    pub offset: usize,
}

enum Operand {
    Literal(Value),
    Parameter { number: usize, cast: Option<Type> },
}

impl Expression {
    pub fn literal(value: Value, offset: usize) -> Self {
        Self { operands: vec![Operand::Literal(value)], offset }
    }

    /// The number and the type of each parameter in it, if the whole is `wanted`.
    pub fn parameters(&self, wanted: Type) -> impl Iterator<Item = (usize, Type)> {
        let wanted = if self.operands.len() == 1 { wanted } else { Type::Text };
        self.operands.iter().filter_map(move |operand| match operand {
            Operand::Parameter { number, cast } => Some((*number, cast.unwrap_or(wanted))),
            Operand::Literal(_) => None,
        })
    }

    pub fn evaluate(&self, parameters: &[Value]) -> Result<Value> {
        let mut values = self.operands.iter().map(|operand| match operand {
            Operand::Literal(value) => value.clone(),
            Operand::Parameter { number, .. } => parameters.get(number - 1).cloned().unwrap_or(Value::Null),
        });
        if self.operands.len() == 1 {
            return Ok(values.next().unwrap_or(Value::Null));
        }
        let mut joined = String::new();
        for text in values.filter_map(Value::into_text) {
            joined += &text;
            if joined.len() > MAX_JOINED_BYTES {
                let error = SqlError::new(State::TOO_LONG, "this string is longer than 1 MB", "shorten it");
                return Err(error.at(self.offset));
            }
        }
        Ok(Value::Text(joined))
    }
}

/// Whether a call follows, with nothing in front of it.
pub fn begins_call(cursor: &Cursor) -> bool {
    let mut ahead = cursor.clone();
    ahead.eat("SYS .");
    ahead.advance().is_some_and(|token| token.is_named(PACKAGE)) && ahead.eat(".")
}

pub fn call(cursor: &mut Cursor, is_bare: bool) -> Result<Call> {
    let procedure = procedure(cursor)?;
    let form = procedure.signature();
    let mut arguments: Vec<Option<Expression>> = procedure.parameters.iter().map(|_| None).collect();
    let mut next_positional = Some(0);
    let mut end = cursor.offset();
    if cursor.eat("(") && !cursor.eat(")") {
        loop {
            let offset = cursor.offset();
            let mistake = |message| SqlError::new(State::SYNTAX, message, format!("write {form}")).at(offset);
            let index = match argument_name(cursor, procedure)? {
                Some(index) => {
                    next_positional = None;
                    index
                }
                None => next_positional
                    .ok_or_else(|| mistake("an argument with no name follows one with a name".to_string()))?,
            };
            next_positional = next_positional.map(|index| index + 1);
            match arguments.get_mut(index) {
                None => return Err(mistake(format!("too many arguments for {}", procedure.name))),
                Some(Some(_)) => return Err(mistake("this argument is given twice".into())),
                Some(slot) => *slot = Some(expression(cursor)?),
            }
            end = cursor.offset();
            if cursor.choose(&[",", ")"], &form)? == ")" {
                break;
            }
        }
    }
    let mut pairs = procedure.parameters.iter().zip(&arguments);
    if let Some((missing, _)) = pairs.find(|(parameter, given)| given.is_none() && !parameter.has_default) {
        let message = format!("{} needs the argument {}", procedure.name, missing.name.to_lowercase());
        return Err(SqlError::new(State::SYNTAX, message, format!("write {form}")).at(end));
    }
    Ok(Call { procedure, arguments, is_bare })
}

fn procedure(cursor: &mut Cursor) -> Result<&'static Procedure> {
    const FORM: &str = "EXEC DBMS_YSTREAM_ADM.START('name')";
    cursor.eat("SYS .");
    let offset = cursor.offset();
    let package = cursor.identifier("a procedure", FORM)?.text;
    if !package.eq_ignore_ascii_case(PACKAGE) {
        let message = format!("there is no package {}", cursor.shown(&package));
        let fix = format!("the procedures are in {PACKAGE}, as in {FORM}");
        return Err(SqlError::new(State::NO_ROUTINE, message, fix).at(offset));
    }
    cursor.expect(".", FORM)?;
    let offset = cursor.offset();
    let name = cursor.identifier("the name of a procedure", FORM)?.text;
    PROCEDURES.iter().find(|procedure| procedure.name.eq_ignore_ascii_case(&name)).ok_or_else(|| {
        let names: Vec<&str> = PROCEDURES.iter().map(|procedure| procedure.name).collect();
        let message = format!("{PACKAGE} has no procedure {}", cursor.shown(&name));
        SqlError::new(State::NO_ROUTINE, message, suggestion_or_list(&name, "it has", &names)).at(offset)
    })
}

/// Takes `name =>` if that follows, and gives the place of that parameter.
fn argument_name(cursor: &mut Cursor, procedure: &Procedure) -> Result<Option<usize>> {
    let mut ahead = cursor.clone();
    let name = ahead.advance().and_then(|token| token.name());
    let Some(name) = name.filter(|_| ahead.eat_any(&["=>", ":="]).is_some()) else { return Ok(None) };
    let names: Vec<&str> = procedure.parameters.iter().map(|parameter| parameter.name).collect();
    let index = names.iter().position(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let message = format!("{} has no parameter {}", procedure.name, cursor.shown(name));
        let fix = if names.is_empty() {
            "give it no arguments".into()
        } else {
            suggestion_or_list(name, "it has", &names)
        };
        SqlError::new(State::NO_ROUTINE, message, fix).at(cursor.offset())
    })?;
    *cursor = ahead;
    Ok(Some(index))
}

pub fn expression(cursor: &mut Cursor) -> Result<Expression> {
    let mut expression = Expression { operands: Vec::new(), offset: cursor.offset() };
    joined_operands(cursor, &mut expression.operands, 0)?;
    Ok(expression)
}

fn joined_operands(cursor: &mut Cursor, operands: &mut Vec<Operand>, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        let message = format!("parentheses are nested more than {MAX_DEPTH} deep");
        return Err(SqlError::new(State::LIMIT, message, "remove some").at(cursor.offset()));
    }
    loop {
        if let Some(opener) = cursor.eat_any(&["(", "CAST ("]) {
            joined_operands(cursor, operands, depth + 1)?;
            if opener != "(" {
                cursor.expect("AS", "CAST(value AS type)")?;
                note_cast(operands, cursor.type_name()?);
            }
            cursor.expect(")", "a closing parenthesis")?;
        } else {
            operands.push(operand(cursor)?);
        }
        while cursor.eat("::") {
            note_cast(operands, cursor.type_name()?);
        }
        if !cursor.eat("||") {
            return Ok(());
        }
    }
}

/// A cast only tells how a parameter is sent: every value is converted to its declared type anyway.
fn note_cast(operands: &mut [Operand], kind: Type) {
    if let Some(Operand::Parameter { cast, .. }) = operands.last_mut() {
        // A float cannot hold every SCN.
        cast.get_or_insert(if kind == Type::Float { Type::Integer } else { kind });
    }
}

fn operand(cursor: &mut Cursor) -> Result<Operand> {
    let sign = cursor.eat_any(&["-", "+"]);
    let token = cursor.peek();
    let is = |word| token.is_some_and(|token| token.is(word));
    let operand = match token.map(|token| &token.kind) {
        Some(Kind::Number(digits)) if digits.parse::<f64>().is_ok() => {
            let number = format!("{}{digits}", sign.unwrap_or_default());
            Operand::Literal(number.parse().map_or(Value::Text(number), Value::Integer))
        }
        _ if sign.is_some() => return Err(cursor.unexpected("a number", "write digits after the sign")),
        Some(Kind::Text(text)) => Operand::Literal(Value::Text(text.clone())),
        Some(Kind::Parameter(number)) => Operand::Parameter { number: *number, cast: None },
        _ if is("NULL") => Operand::Literal(Value::Null),
        _ if is("TRUE") || is("FALSE") => Operand::Literal(Value::Boolean(is("TRUE"))),
        _ => {
            let fix =
                "write a string in single quotes, a number, TRUE, FALSE, NULL or a parameter such as $1";
            return Err(cursor.unexpected("a value", fix));
        }
    };
    cursor.advance();
    Ok(operand)
}

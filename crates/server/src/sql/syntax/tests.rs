use super::*;
use crate::sql::error::{SqlError, State};
use crate::sql::value::Value;

fn error_of(text: &str) -> SqlError {
    parse(text).err().unwrap_or_else(|| panic!("accepted: {text}"))
}

/// The calls of a text, as `NAME(a|b)`; a default is `_`.
fn calls(text: &str) -> Vec<String> {
    let shown = |argument: &Option<Expression>| match argument {
        Some(given) => given.evaluate(&[Value::from("one")]).unwrap().into_text().unwrap_or("NULL".into()),
        None => "_".into(),
    };
    let statements = parse(text).unwrap_or_else(|error| panic!("{text}: {error:?}"));
    let calls = statements.iter().filter_map(|statement| match &statement.command {
        Command::Manage(Management::Call(call)) => Some(call),
        _ => None,
    });
    let arguments = |call: &Call| call.arguments.iter().map(shown).collect::<Vec<_>>().join("|");
    calls.map(|call| format!("{}({})", call.procedure.name, arguments(call))).collect()
}

#[test]
fn every_way_to_write_a_call_means_the_same() {
    for text in [
        "EXEC DBMS_YSTREAM_ADM.STOP('one', TRUE);",
        "execute sys.dbms_ystream_adm.stop('one',true)",
        "\u{feff}Call \"DBMS_YSTREAM_ADM\" . \"STOP\" /* ; */ ( 'one' -- ;\n, True )",
        "-- saved with CR alone\rEXEC DBMS_YSTREAM_ADM.STOP('one', TRUE)\r/\r",
        "BEGIN\r\n  DBMS_YSTREAM_ADM.STOP(force => TRUE, Server_Name => 'one');\r\n  NULL;\r\nEND;\r\n/\r\n",
        "call dbms_ystream_adm.stop($1::character varying(64), force := CAST(TRUE AS bool))",
        "select * from dbms_ystream_adm.stop($1, (true))  as result",
        "/\nEXEC DBMS_YSTREAM_ADM.STOP(E'o' || $x$n$x$ || 'e', TRUE);;",
    ] {
        assert_eq!(calls(text), ["STOP(one|t)"], "{text}");
    }
}

#[test]
fn values_keep_their_text() {
    let text = "EXEC DBMS_YSTREAM_ADM.CREATE('it''s; -- \\ é\n/\n', start_scn => -9223372036854775808)\n\
                EXEC DBMS_YSTREAM_ADM.RESET_SOURCE";
    assert_eq!(calls(text), ["CREATE(it's; -- \\ é\n/\n|_|-9223372036854775808)", "RESET_SOURCE()"]);
}

#[test]
fn a_mistake_is_pointed_at_and_a_fix_is_offered() {
    // The mistake begins at the ^.
    for (text, message, fix) in [
        ("^EXCE DBMS_YSTREAM_ADM.START('a')", "expected a statement", "did you mean EXEC?"),
        ("EXEC ^DBMS_XSTREAM_ADM.START('a')", "no package DBMS_XSTREAM_ADM", "DBMS_YSTREAM_ADM"),
        ("EXEC DBMS_YSTREAM_ADM.^add_table('a')", "no procedure add_table", "did you mean ADD_TABLES?"),
        ("EXEC DBMS_YSTREAM_ADM.STOP('é', ^forse => TRUE)", "no parameter forse", "did you mean FORCE?"),
        ("EXEC DBMS_YSTREAM_ADM.STOP(force => TRUE, ^'a')", "no name follows", "force BOOL DEFAULT FALSE"),
        ("EXEC DBMS_YSTREAM_ADM.STOP('a', ^server_name => 'a')", "given twice", "STOP("),
        ("EXEC DBMS_YSTREAM_ADM.START('a', ^1)", "too many arguments", "START(server_name VARCHAR(64))"),
        ("EXEC DBMS_YSTREAM_ADM.TEST('a'^)", "needs the argument target_scn", "TEST("),
        ("EXEC DBMS_YSTREAM_ADM.START(^\"a\")", "a name in double quotes", "single quotes"),
        ("EXEC DBMS_YSTREAM_ADM.START(^'a)", "not closed", "single quote"),
        ("EXEC DBMS_YSTREAM_ADM.START(^‘a’)", "unexpected character", "straight"),
        ("EXEC DBMS_YSTREAM_ADM.START(^$0)", "no such parameter", "$1"),
        ("EXEC DBMS_YSTREAM_ADM.START('a'^", "the statement ends", "START("),
        ("CALL DBMS_YSTREAM_ADM.START('a') ^CALL", "the end of the statement", "semicolon"),
        ("SELECT 1; ^/* open", "comment is not closed", "*/"),
        ("GRANT ^YSTREAM_CAPTUR TO u", "expected YSTREAM_CAPTURE", "did you mean"),
        ("ALTER TABLE t ADD SUPPLEMENTAL LOG DATA (^UNIQUE) COLUMNS", "PRIMARY KEY or ALL", "ALTER TABLE"),
        ("^DELETE FROM V$YSTREAM_SERVER", "only be read", "procedures"),
        ("SET ^ROLE admin", "cannot change its user", "log in"),
    ] {
        let error = error_of(&text.replace('^', ""));
        assert!(error.message.contains(message) && error.fix.contains(fix), "{text}: {error:?}");
        assert_eq!(error.offset, text.find('^'), "{text}");
    }
}

#[test]
fn no_error_shows_a_password() {
    for text in [
        "CREATE USER u IDENTIFIED 'hunter2'",
        "CREATE USER u IDENTIFED BY hunter2",
        "CREATE USER u hunter2",
        "CREATE USER u IDENTIFIED BY my hunter2",
        "CREATE USER u IDENTIFIED BY 2hunter2",
        "CREATE USER u IDENTIFIED BY 'it's hunter2'",
        "ALTER USER u IDENTIFIED BY a;hunter2.x",
        "CRAETE USR u IDENTIFIED BY \"hunter2",
    ] {
        let error = error_of(text);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[test]
fn a_block_is_told_from_a_transaction() {
    for (text, was_open, is_open) in [
        ("BEGIN", false, false),
        ("begin isolation level serializable, read only;", false, false),
        ("BEGIN DBMS_YSTREAM_ADM.START('a');", false, true),
        ("BEGIN DBMS_YSTREAM_ADM.START(?);", false, true),
        ("BEGIN nonsense; END;", false, false),
        ("nonsense;", true, true),
        ("END;", true, false),
    ] {
        assert_eq!(block_is_open_after(text, was_open), is_open, "{text}");
    }
}

#[test]
fn depth_and_length_are_limited() {
    let deep = format!("CALL DBMS_YSTREAM_ADM.START({}", "(".repeat(50_000));
    for text in [deep, ";".repeat(100_001), " ".repeat(MAX_TEXT_BYTES + 1)] {
        assert_eq!(error_of(&text).state, State::LIMIT);
    }
    assert!(parse(&" ".repeat(MAX_TEXT_BYTES)).is_ok_and(|statements| statements.is_empty()));
}

#[test]
fn mangled_statements_never_panic_and_errors_point_into_the_text() {
    let samples = [
        "BEGIN SYS.DBMS_YSTREAM_ADM.CREATE ( 'é' || E'\\n' , start_scn => -1e+3 :: bigint ) ; END ; \n/\n",
        "select * from DBMS_YSTREAM_ADM.STOP ( $1 , CAST ( $a$ t $a$ AS bool ) ) as result",
        "ALTER TABLE \"a\"\"b\" . ы DROP SUPPLEMENTAL LOG DATA ( PRIMARY KEY ) COLUMNS /* c */ -- d",
        "CREATE USER u IDENTIFIED BY 'p' ; GRANT YSTREAM_CAPTURE TO u ; DROP USER IF EXISTS u",
        "SET SESSION search_path TO \"$user\" , s ; SHOW TIME ZONE ; ROLLBACK TO x ; DEALLOCATE ALL",
    ];
    let seed = std::env::var("ROWCAST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let pool: Vec<&str> = samples.iter().flat_map(|sample| sample.split(' ')).collect();
    let mut accepted = 0;
    for _ in 0..100_000 {
        let mut words: Vec<&str> = rng.choice(samples).unwrap().split(' ').collect();
        for _ in 0..rng.usize(..3) {
            let (place, word) = (rng.usize(..words.len()), pool[rng.usize(..pool.len())]);
            words.splice(place..place + rng.usize(..2), [word]);
        }
        let mut characters: Vec<char> = words.join(" ").chars().collect();
        for _ in 0..rng.usize(..3) {
            characters.remove(rng.usize(..characters.len()));
        }
        characters.truncate(rng.usize(..characters.len() * 4));
        let text: String = characters.into_iter().collect();
        block_is_open_after(&text, false);
        match parse(&text) {
            Ok(_) => accepted += 1,
            Err(error) => assert!(error.place_in(&text).is_some(), "seed {seed}: {text}: {error:?}"),
        }
    }
    assert!((5_000..95_000).contains(&accepted), "{accepted}");
}

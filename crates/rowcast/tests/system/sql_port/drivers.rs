//! Drivers of other languages.

use super::harness::{Shop, feed};

const PSYCOPG: &str = r#"
import datetime, decimal, psycopg

with psycopg.connect() as db:
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    scn, = db.execute("SELECT CURRENT_SCN FROM V$DATABASE").fetchone()
    # From its sixth use on, psycopg prepares a statement under a name.
    for number in range(8):
        db.execute("CALL DBMS_YSTREAM_ADM.CREATE(%s, %s, %s)", (f"s{number}", None, scn))
    db.execute("CALL DBMS_YSTREAM_ADM.CREATE('exact', start_scn => %b)", (decimal.Decimal(scn),))
    db.cursor().executemany("EXEC DBMS_YSTREAM_ADM.SET_PARAMETER(%s, 'PARALLELISM', %s)", [("s0", 2), ("s1", "3")])
    db.execute("BEGIN DBMS_YSTREAM_ADM.START(%(s)s); DBMS_YSTREAM_ADM.STOP(%(s)s, force => %(f)s); END;", {"s": "s0", "f": True})
    try:
        with db.transaction():
            db.execute("CALL DBMS_YSTREAM_ADM.STOP(%s)", ("s0",))
    except psycopg.errors.ObjectNotInPrerequisiteState as error:
        print("STOPPED" in error.diag.message_primary, bool(error.diag.message_hint))
    db.rollback()
    print(notices[-1])

    for binary in (False, True):
        rows = db.execute("""
            SELECT server_name, status, CAST(value AS int), lag_seconds >= 0, start_scn - %s, create_time
            FROM v$ystream_server JOIN v$ystream_stat USING (server_name) JOIN dba_ystream_parameters USING (server_name)
            WHERE is_default = %s ORDER BY 1""", (scn, "NO"), binary=binary)
        now = datetime.datetime.now(datetime.timezone.utc)
        print(rows.description[0].name, [(*row[:-1], 0 <= (now - row[-1]).total_seconds() < 600) for row in rows])
"#;

#[test]
fn psycopg_manages_streams_and_reads_the_views() {
    let shop = Shop::start();
    // Debian's packages are for its own Python, which need not be the first on the PATH.
    let python = std::env::var("ROWCAST_TEST_PYTHON").unwrap_or("/usr/bin/python3".into());
    let (stdout, stderr) = feed(&mut shop.program(python), PSYCOPG);
    assert_eq!(stderr, "");
    let rows = "SERVER_NAME [('s0', 'STOPPED', 2, True, 0, True), ('s1', 'CREATED', 3, True, 0, True)]";
    let warning = "ROLLBACK undid nothing: each statement took effect at once";
    assert_eq!(stdout.lines().collect::<Vec<_>>(), ["True True", warning, rows, rows]);
}

//! Public sample databases, joined from PostgreSQL to an empty SQLite branch and edited on both sides.

use std::path::PathBuf;

use super::harness::{NONE, assert_equal, conflict_lines, json, verifying};
use crate::support::tree::SiteDb;

fn sample(path: &str) -> String {
    let directory = PathBuf::from(std::env::var_os("ROWCAST_SAMPLES").expect("ROWCAST_SAMPLES is set"));
    std::fs::read_to_string(directory.join(path)).unwrap()
}

fn joined_from(script: &str, table_count: usize) -> (SiteDb, SiteDb) {
    let (hq, branch) = (SiteDb::postgres(), SiteDb::missing_sqlite());
    let file = hq.database().server.write_file(&format!("sample-{table_count}.sql"), script);
    hq.database().run_program("psql", &["-X", "-q", "-v", "ON_ERROR_STOP=1", "-f", file.to_str().unwrap()]);
    hq.init(1);
    hq.add_tables(&["--all"]);
    branch.join(2, &hq);
    assert_verified(&hq, &branch, table_count);
    (hq, branch)
}

/// By `verify`, whose counts must be those of plain SQL.
#[track_caller]
fn assert_verified(hq: &SiteDb, branch: &SiteDb, table_count: usize) {
    let report = assert_equal(hq, branch);
    let tables = report["tables"].as_array().unwrap();
    assert_eq!(tables.len(), table_count);
    for table in tables {
        let query = format!("SELECT count(*) FROM {}", table["table"].as_str().unwrap());
        assert_eq!([hq.number(&query), branch.number(&query)], [table["rows_compared"].as_i64().unwrap(); 2]);
    }
    assert_eq!(branch.lines("PRAGMA foreign_key_check"), NONE);
    assert_eq!([conflict_lines(hq), conflict_lines(branch)].concat(), NONE);
}

#[track_caller]
fn assert_same_rows(hq: &SiteDb, branch: &SiteDb, query: &str) {
    let (above, below) = (hq.rows(query), branch.rows(query));
    assert!(!above.is_empty() && above.len() == below.len(), "{query}");
    above.iter().zip(&below).for_each(|(above, below)| assert_eq!(above, below, "{query}"));
}

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn chinook_is_joined_edited_on_both_sides_and_equal() {
    // The script begins by making a database of its own.
    let (hq, branch) = joined_from(sample("chinook/postgres.sql").split_once("\\c chinook;").unwrap().1, 11);
    hq.run(
        "UPDATE track SET unit_price = unit_price + 0.10 WHERE genre_id = 1;
         DELETE FROM playlist_track WHERE playlist_id = 1;
         INSERT INTO employee (employee_id, last_name, first_name, reports_to, hire_date)
         VALUES (9, 'Müller', 'Zoë', 1, '2026-03-01 10:00:00.25')",
    );
    branch.run(
        "INSERT INTO invoice (invoice_id, customer_id, invoice_date, total) VALUES (413, 2, '2026-03-02T09:30:00', 1.5);
         INSERT INTO invoice_line VALUES (2241, 413, 1, 0.75, 2);
         DELETE FROM invoice_line WHERE invoice_id = 1; DELETE FROM invoice WHERE invoice_id = 1;
         UPDATE customer SET company = 'Ω ''quoted''' WHERE country = 'Brazil'",
    );
    assert_eq!(json(&verifying(&hq, &branch, &[]).run())["equal"], false);
    branch.sync(&hq);

    assert_verified(&hq, &branch, 11);
    assert_eq!(
        hq.lines("SELECT invoice_date, total FROM invoice WHERE invoice_id IN (1, 413)"),
        ["2026-03-02 09:30:00|1.50"]
    );
    for query in [
        "SELECT track_id, name, composer, bytes, CAST(round(unit_price * 100) AS int) FROM track ORDER BY 1",
        "SELECT * FROM customer ORDER BY 1",
        "SELECT * FROM employee ORDER BY 1",
        "SELECT * FROM playlist_track ORDER BY 1, 2",
    ] {
        assert_same_rows(&hq, &branch, query);
    }
}

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn pagila_is_joined_edited_on_both_sides_and_equal() {
    let (hq, branch) = joined_from(&(sample("pagila/schema.sql") + &sample("pagila/data.sql")), 15);
    hq.run(
        "UPDATE film SET rating = 'NC-17', special_features = '{Trailers,\"a, b\"}', title = title || ' II' WHERE film_id <= 20;
         UPDATE staff SET picture = '\\x00ff10' WHERE staff_id = 1;
         DELETE FROM payment WHERE customer_id = 1;
         UPDATE payment_p2022_03 SET amount = amount + 1 WHERE customer_id = 2;
         UPDATE payment SET payment_date = payment_date + interval '1 month' WHERE customer_id = 4 AND payment_date < '2022-04-01'",
    );
    branch.run(
        "INSERT INTO rental (rental_id, rental_date, inventory_id, customer_id, staff_id)
         VALUES (20000, '2022-05-01 12:00:00+02:00', 1, 3, 1);
         INSERT INTO payment VALUES (40000, 3, 1, 20000, 2.5, '2022-05-01 10:00:00+00:00');
         UPDATE payment SET amount = 0.01 WHERE customer_id = 5;
         UPDATE customer SET activebool = false, last_update = '2026-03-01 10:00:00' WHERE customer_id = 3;
         UPDATE film SET rating = 'PG', release_year = 1999 WHERE film_id = 500;
         DELETE FROM film_actor WHERE actor_id = 1",
    );
    assert_eq!(json(&verifying(&hq, &branch, &[]).run())["equal"], false);
    branch.sync(&hq);

    assert_verified(&hq, &branch, 15);
    let arrived = "SELECT count(*) FROM payment_p2022_05 p JOIN rental USING (rental_id) JOIN customer c ON c.customer_id = 3
         WHERE amount = 2.50 AND rental_date = payment_date AND NOT activebool AND c.last_update = '2026-03-01 10:00Z'";
    assert_eq!(hq.number(arrived), 1);
    for query in [
        "SELECT film_id, title, release_year, rating, special_features, fulltext FROM film ORDER BY 1",
        "SELECT payment_id, customer_id, CAST(round(amount * 100) AS int) FROM payment ORDER BY 1",
        "SELECT staff_id, picture FROM staff ORDER BY 1",
        "SELECT actor_id, film_id FROM film_actor ORDER BY 1, 2",
    ] {
        assert_same_rows(&hq, &branch, query);
    }
}

//! A public sample database, copied while it is written to.

use std::path::PathBuf;

use super::harness::{Pair, beside};
use crate::support::tree::Engine;
use crate::support::wait::wait_until;

fn pagila_is_copied_under_load(to: Engine) {
    let pair = Pair::new(Engine::Postgres, to);
    let directory = PathBuf::from(std::env::var_os("ROWCAST_SAMPLES").expect("ROWCAST_SAMPLES is set"));
    for file in ["pagila/schema.sql", "pagila/data.sql"].map(|file| directory.join(file)) {
        pair.from
            .database()
            .run_program("psql", &["-X", "-q", "-v", "ON_ERROR_STOP=1", "-f", file.to_str().unwrap()]);
    }
    let (mut writer, mut rng) = (pair.from.session(), fastrand::Rng::with_seed(11));
    let write = move || {
        let (film, customer) = (rng.u32(1..=1000), rng.u32(1..=599));
        writer.run(&format!(
            "UPDATE film SET rating = 'NC-17', special_features = '{{Trailers,\"a, b\"}}', rental_rate = rental_rate + 0.01 WHERE film_id = {film};
             DELETE FROM film_actor WHERE film_id = {film};
             WITH rented AS (INSERT INTO rental (rental_date, inventory_id, customer_id, staff_id)
                             VALUES (clock_timestamp(), {film}, {customer}, 1) RETURNING rental_id)
             INSERT INTO payment (customer_id, staff_id, rental_id, amount, payment_date)
             SELECT {customer}, 1, rental_id, 2.5, '2022-05-01 10:00Z' FROM rented;
             UPDATE payment SET payment_date = payment_date + interval '1 month' WHERE customer_id = {customer} AND payment_date < '2022-03-01'"
        ));
    };
    beside(vec![Box::new(write)], || {
        let running = pair.pipe().capturing();
        let has_many = || {
            pair.to
                .session()
                .try_rows("SELECT 1 FROM rental LIMIT 1 OFFSET 10000")
                .is_ok_and(|rows| !rows.is_empty())
        };
        wait_until("most rentals are there", has_many);
        running.kill();
        pair.catch_up();
    });
    pair.follow("");
    let count = "SELECT count(*) FROM payment";
    assert!(pair.to.number(count) > 16_049 && pair.to.number(count) == pair.from.number(count));
}

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn pagila_is_copied_to_postgres_under_load() {
    pagila_is_copied_under_load(Engine::Postgres);
}

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn pagila_is_copied_to_sqlite_under_load() {
    pagila_is_copied_under_load(Engine::Sqlite);
}

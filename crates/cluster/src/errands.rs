//! Work that one instance asks of the one that captures a source. An errand goes when its asker's lease does.

use rowcast_model::Result;
use serde::Deserialize;

use crate::{Cluster, Lease};

#[derive(Deserialize)]
pub struct Errand {
    pub id: i64,
    pub source: String,
    pub request: String,
    pub answer: Option<String>,
}

impl Cluster {
    pub fn post_errand(&self, lease: &Lease, source: &str, request: &str) -> Result<i64> {
        let post = "INSERT INTO errands (asker, source, request) VALUES (?1, ?2, ?3) RETURNING id";
        self.pool.run(|sql| sql.one(post, &[lease.epoch.into(), source.into(), request.into()])?.get(0))
    }

    pub fn answer_errand(&self, lease: &Lease, id: i64, answer: &str) -> Result<()> {
        self.fenced(lease, "UPDATE errands SET answer = ?2 WHERE id = ?1", &[id.into(), answer.into()])
    }

    pub fn remove_errand(&self, id: i64) -> Result<()> {
        self.pool.read(|sql| sql.execute("DELETE FROM errands WHERE id = ?1", &[id.into()]))
    }
}

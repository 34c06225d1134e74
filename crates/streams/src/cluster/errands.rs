//! Carries requests to the instance that captures their source, and its answers back.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rowcast_cluster::{Cluster, Lease, from_json, to_json};
use rowcast_model::Result;

use crate::Instance;
use crate::source::{Answer, Errand, Reply, Request, ServedSource};

#[derive(Default)]
pub(super) struct Errands {
    /// Ours, each with the lease that it was posted under.
    posted: HashMap<i64, (i64, Request)>,
    /// Those of others that a capture thread here has been given.
    running: HashMap<i64, Reply>,
    /// Kept until they are stored, so that no errand is run twice.
    answered: HashMap<i64, Result<Answer>>,
}

impl Errands {
    pub fn is_busy(&self) -> bool {
        !self.posted.is_empty() || !self.running.is_empty()
    }

    pub fn collect_answers(&mut self) {
        let answered = |(id, reply): (&i64, &Reply)| Some((*id, reply.wait(Duration::ZERO)?));
        self.answered.extend(self.running.iter().filter_map(answered));
        self.running.retain(|id, _| !self.answered.contains_key(id));
    }

    /// `listed` was read before the answers were collected.
    pub fn exchange(
        &mut self,
        instance: &Instance,
        cluster: &Cluster,
        lease: &Lease,
        mut listed: Vec<rowcast_cluster::Errand>,
    ) -> Result<()> {
        for (id, answer) in &self.answered {
            cluster.answer_errand(lease, *id, &to_json(answer)?)?;
            listed.retain(|errand| errand.id != *id);
        }
        self.answered.clear();
        let mut wanted = HashSet::new();
        for errand in listed {
            let source = instance.source(&errand.source).ok().filter(|source| source.is_captured_here());
            if let Some(answer) = &errand.answer {
                self.posted
                    .remove(&errand.id)
                    .inspect(|(_, request)| request.answer(from_json(answer).and_then(|it| it)));
                cluster.remove_errand(errand.id)?;
            } else if let Some(source) = source {
                wanted.insert(errand.id);
                if let std::collections::hash_map::Entry::Vacant(entry) = self.running.entry(errand.id) {
                    match begin(source, &errand.request) {
                        Ok(reply) => drop(entry.insert(reply)),
                        Err(refusal) => {
                            cluster.answer_errand(lease, errand.id, &to_json(&Err::<Answer, _>(refusal))?)?
                        }
                    }
                }
            }
        }
        self.running.retain(|id, _| wanted.contains(id));
        self.post(instance, cluster, lease)
    }

    fn post(&mut self, instance: &Instance, cluster: &Cluster, lease: &Lease) -> Result<()> {
        for (id, _) in
            self.posted.extract_if(|_, (epoch, request)| *epoch != lease.epoch || request.is_withdrawn())
        {
            cluster.remove_errand(id)?;
        }
        for source in instance.sources.iter().filter(|source| !source.is_captured_here()) {
            for request in source.take_requests().into_iter().filter(|request| !request.is_withdrawn()) {
                let id = cluster.post_errand(lease, source.name(), &to_json(&request.errand)?)?;
                self.posted.insert(id, (lease.epoch, request));
            }
        }
        Ok(())
    }
}

fn begin(source: &ServedSource, request: &str) -> Result<Reply> {
    match from_json(request)? {
        Errand::Reset => source.begin_reset(),
        errand => Ok(source.submit(errand)),
    }
}

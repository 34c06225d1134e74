//! A config's sites, as parents that children may call.

use std::sync::Arc;

use rowcast_link::{Gate, ParentDatabase};
use rowcast_model::{ByteSize, Result};
use rowcast_sites::engine::Database;

use super::SiteSettings;
use super::connections::Connections;
use crate::sources::Location;

struct Served {
    name: String,
    location: Location,
    max_package_size: ByteSize,
    connections: Arc<Connections>,
}

impl ParentDatabase for Served {
    fn name(&self) -> &str {
        &self.name
    }

    fn max_package_size(&self) -> ByteSize {
        self.max_package_size
    }

    fn lend(&self, work: &mut dyn FnMut(&mut dyn Database) -> Result<()>) -> Result<()> {
        self.connections.with(&self.location, &mut |connection| work(&mut **connection))
    }
}

pub fn gate(sites: &[SiteSettings], connections: &Arc<Connections>) -> Arc<Gate> {
    let served = |site: &SiteSettings| -> Arc<dyn ParentDatabase> {
        let (name, location, connections) = (site.name.clone(), site.location.clone(), connections.clone());
        Arc::new(Served { name, location, max_package_size: site.max_package_size, connections })
    };
    Arc::new(Gate::new(sites.iter().map(served).collect(), connections.stop()))
}

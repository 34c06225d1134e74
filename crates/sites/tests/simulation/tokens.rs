//! An edge on which the child has only a token: every call and package is sealed, and held to its rights.

use rowcast_model::Result;
use rowcast_sites::{Carrier, DEFAULT_MAX_PACKAGE_SIZE, Message, Remote, SiteId, Token, answer_call};

use crate::engine::Connection;
use crate::tree::Tree;

struct Server {
    parent: Connection,
    token: Token,
}

impl Carrier for Server {
    fn carry(&mut self, call: Message) -> Result<Message> {
        answer_call(&mut self.parent, &self.token, call, DEFAULT_MAX_PACKAGE_SIZE)
    }
}

impl Tree {
    /// Issues the child's token, if it has none.
    pub fn remotely<T>(&self, child: SiteId, work: impl FnOnce(&mut Remote<'_>) -> Result<T>) -> Result<T> {
        let (parent, below) = {
            let world = self.world.get();
            let below = world.sites.keys().filter(|site| world.is_within(**site, child));
            (world.sites[&child].parent.unwrap(), Vec::from_iter(below.map(|&site| site..=site)))
        };
        let (mut parent, known) = (self.world.connect(parent), self.tokens.borrow().get(&child).cloned());
        let token = known.map_or_else(|| rowcast_sites::issue_token(&mut parent, child, Some(&below)), Ok)?;
        self.tokens.borrow_mut().insert(child, token.clone());
        let mut server = Server { parent, token: token.clone() };
        work(&mut Remote { carrier: &mut server, token: &token, max_package_size: DEFAULT_MAX_PACKAGE_SIZE })
    }
}

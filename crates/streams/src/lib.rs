//! Named streams over Rowcast change logs: catalog, states, retention and delivery.

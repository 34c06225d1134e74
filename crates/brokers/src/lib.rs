//! Sinks that send messages: Kafka, NATS JetStream and webhooks.

// Package watermill joins Reprise and Watermill, in both directions.
//
// [Publisher] and [Subscriber] put a Reprise transport under Watermill's router
// and components. [Handler], [PublishingHandler] and [Middleware] put Watermill's
// handlers and middleware on Reprise's router. [New] makes a transport of any
// Watermill Pub/Sub, and so gives it delayed retries and dead letters.
//
// docs/watermill-migration.md moves a service over step by step.
package watermill

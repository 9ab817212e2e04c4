// Package watermill lets code written for Watermill run on Reprise.
//
// [Publisher] and [Subscriber] put a Reprise transport under Watermill's router
// and components. [Handler], [PublishingHandler] and [Middleware] put Watermill's
// handlers and middleware on Reprise's router.
//
// docs/watermill.md moves a service over step by step.
package watermill

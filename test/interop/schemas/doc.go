// Package schemas imports the reference schemas in ../shared/schemas, and holds
// Tender's own schemas to them. Its tests skip where that folder is absent.
package schemas

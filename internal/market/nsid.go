// Package market holds the records of the AT Protocol compute market, and their signatures.
// It makes no requests: package network does.
package market

const (
	marketNS  = "com.publicdomainrelay.temp.market."
	computeNS = "com.publicdomainrelay.temp.compute."
)

// The collections of the market's records.
const (
	NSIDRFP         = marketNS + "rfp"
	NSIDBid         = marketNS + "bid"
	NSIDFreeTerms   = marketNS + "bids.free"
	NSIDX402Terms   = marketNS + "bids.x402"
	NSIDAccept      = marketNS + "accept"
	NSIDX402Accept  = marketNS + "accepts.x402"
	NSIDX402Receipt = marketNS + "receipts.x402"
	NSIDReceipt     = marketNS + "receipt"
	NSIDEvent       = marketNS + "event"
	NSIDOffering    = marketNS + "offering"

	NSIDPolicyOnlyMe        = marketNS + "policies.only_me"
	NSIDPolicyDirectNetwork = marketNS + "policies.direct_network"
	NSIDPolicyBskyMutual    = marketNS + "policies.direct_network_bsky_mutual"
	NSIDPolicyRemote        = marketNS + "policies.remote"
	NSIDPolicyWorkflowGHA   = marketNS + "policies.workflow_gha"

	NSIDVM          = computeNS + "vm"
	NSIDVMDelete    = computeNS + "events.vm.delete"
	NSIDVMOnNetwork = computeNS + "events.vm.onNetwork"
	NSIDVMStarted   = computeNS + "events.vm.started"

	NSIDBadgeBlueKeys = "com.publicdomainrelay.temp.badgeBlueKeys"
	NSIDVouch         = "sh.tangled.graph.vouch"
)

// The types of values inside records.
const (
	NSIDStrongRef = "com.atproto.repo.strongRef"
	NSIDSignature = "network.attested.signature"
)

// The market's XRPC methods.
const (
	NSIDSubmitRFP      = marketNS + "submitRfp"
	NSIDSubmitBid      = marketNS + "submitBid"
	NSIDSubmitAccept   = marketNS + "submitAccept"
	NSIDSubmitEvent    = marketNS + "submitEvent"
	NSIDEvaluatePolicy = marketNS + "evaluatePolicy"
)

// The ids of services in DID documents.
const (
	ServiceMarket       = "#pdr_temp_market"
	ServiceComputeEvent = "#pdr_temp_compute_event"
	ServicePDS          = "#atproto_pds"
)

package v1alpha1

// The finalizers with which Tender cleans up on the market.
const (
	BidFinalizer    = GroupName + "/withdraw"
	BidderFinalizer = GroupName + "/leave-market"
)

// BidderLabel marks a Bid that Tender made for an RFP. Its value is the Bidder's UID.
const BidderLabel = GroupName + "/bidder-uid"

// SeenAtAnnotation holds, on a Bid that Tender made, when the RFP arrived.
const SeenAtAnnotation = GroupName + "/rfp-seen-at"

// The condition types of a Bid.
const (
	// ConditionPublished is true once the bid is in the Bidder's repository. While false, it says what the Bid waits for.
	ConditionPublished = "Published"
	// ConditionSubmitted is true once the requester has taken the bid. It is absent if the RFP names no endpoint.
	ConditionSubmitted = "Submitted"
	// ConditionStalled is true from the third failed try to publish.
	ConditionStalled = "Stalled"
	// ConditionWon is true for a win, and false when the Bid ended in another way.
	ConditionWon = "Won"
	// ConditionConfirmed is true once the winner's receipt was handed to the requester.
	ConditionConfirmed = "Confirmed"
	// ConditionReleasing is true while the ComputeVM of an ended contract is being removed.
	ConditionReleasing = "Releasing"
	// ConditionExpired is true when the deadline passed first.
	ConditionExpired = "Expired"
	// ConditionFailed is true when no retry can help.
	ConditionFailed = "Failed"
	// ConditionComplete is true when the Bid finished without failing.
	ConditionComplete = "Complete"
	// ConditionSpecIgnored is true when the spec was edited after publishing in a way that has no effect.
	ConditionSpecIgnored = "SpecIgnored"
)

// Why a Bid is not published yet.
const (
	ReasonAwaitingVerdict = "AwaitingVerdict"
	ReasonBidderNotFound  = "BidderNotFound"
	ReasonBidderNotReady  = "BidderNotReady"
	ReasonPricingMissing  = "PricingMissing"
	ReasonQuotaReserved   = "QuotaReserved"
	ReasonRFPUnavailable  = "RFPUnavailable"
	ReasonPublishFailed   = "PublishFailed"
)

// Why a Bid failed.
const (
	ReasonScopeDenied      = "ScopeDenied"
	ReasonPolicyRejected   = "PolicyRejected"
	ReasonInvalidSpec      = "InvalidSpec"
	ReasonInvalidRFP       = "InvalidRFP"
	ReasonInvalidSignature = "InvalidSignature"
	ReasonDuplicate        = "Duplicate"
	ReasonNoCapacity       = "NoCapacity"
)

// The reasons of a Bid's Submitted condition.
const (
	ReasonSubmitted    = "Submitted"
	ReasonPending      = "Pending"
	ReasonRetrying     = "Retrying"
	ReasonRefused      = "Refused"
	ReasonUnresolvable = "Unresolvable"
	ReasonWindowOver   = "WindowOver"
)

// The reasons of a Bid's other conditions.
const (
	ReasonPublished           = "Published"
	ReasonAccepted            = "Accepted"
	ReasonReceiptDelivered    = "ReceiptDelivered"
	ReasonReceiptNotDelivered = "ReceiptNotDelivered"
	ReasonReleaseRequested    = "ReleaseRequested"
	ReasonReleased            = "Released"
	ReasonDeadline            = "Deadline"
	ReasonLost                = "Lost"
	ReasonExpired             = "Expired"
	ReasonComputeVMGone       = "ComputeVMGone"
	ReasonNeverBound          = "NeverBound"
	ReasonEditedAfterPublish  = "EditedAfterPublish"
)

// The condition types of a Bidder.
const (
	// ConditionReady is true when the Bidder is logged in and its rules are valid.
	ConditionReady = "Ready"
	// ConditionOffering is true while the Bidder's offering is in its repository.
	ConditionOffering = "Offering"
)

// The reasons of a Bidder's conditions.
const (
	ReasonLoggedIn         = "LoggedIn"
	ReasonClaimNotAccepted = "ClaimNotAccepted"
	ReasonSecretNotFound   = "SecretNotFound"
	ReasonSecretInvalid    = "SecretInvalid"
	ReasonAccountNotFound  = "AccountNotFound"
	ReasonLoginFailed      = "LoginFailed"
	ReasonPDSUnreachable   = "PDSUnreachable"
	ReasonRateLimited      = "RateLimited"
	ReasonInvalidRule      = "InvalidRule"
	ReasonAdvertised       = "Advertised"
	ReasonSuspended        = "Suspended"
	ReasonNotReady         = "NotReady"
	ReasonDeleting         = "Deleting"
)

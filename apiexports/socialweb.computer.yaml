apiVersion: apis.kcp.io/v1alpha1
kind: APIExport
metadata:
  name: socialweb.computer
spec:
  latestResourceSchemas:
    - v1alpha1-1.bidders.socialweb.computer
    - v1alpha1-10.bids.socialweb.computer
    - v1alpha1-1.computevms.socialweb.computer
  permissionClaims:
  # To read the app password that a Bidder names.
  - resource: secrets
    all: true
  # To record each step of a Bid.
  - resource: events
    all: true

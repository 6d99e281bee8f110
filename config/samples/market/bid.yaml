# A Bid made by hand. Put in the URI, the CID and the author of a real RFP, and a deadline.
apiVersion: socialweb.computer/v1alpha1
kind: Bid
metadata:
  name: by-hand
spec:
  rfp:
    uri: at://did:plc:aaaaaaaaaaaaaaaaaaaaaaaa/com.publicdomainrelay.temp.market.rfp/3mq4gera4j323
    cid: bafyreiaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  requester: did:plc:aaaaaaaaaaaaaaaaaaaaaaaa
  provider: main
  offer:
    kind: free
  policy:
    verdict: allow
  expiresAt: "2030-01-31T12:00:00Z"

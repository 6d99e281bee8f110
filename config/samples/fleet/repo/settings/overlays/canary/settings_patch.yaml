data:
  logLevel: debug

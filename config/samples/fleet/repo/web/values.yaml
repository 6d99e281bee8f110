greeting: Hello
region: ""
workers: 1

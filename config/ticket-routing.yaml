# Ticket routing: a model picks one of 40 queues for 3,000 tickets a day, and only corrections are logged.

tasks:
  routing:
    sources:
      - topic: tickets.routed     # {"ticket": 81, "queue": "billing"}
        fields: {id: ticket, prediction: queue}
      - topic: tickets.moved      # {"ticket": 81, "to": "refunds"}; of several moves, the last counts
        fields: {id: ticket, label: to}

    # A ticket that nobody moved within two days was routed rightly.
    outcomes: {settle_after: 2d, default: prediction}

    windows: [24h, 7d]
    alerts:
      # One broken queue of 40 hardly moves the overall MCC, so test each against the rest.
      - {name: queue, below: 0.6, per_class: true, window: 24h}

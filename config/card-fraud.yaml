# Card fraud: 0.2% of payments are fraud, a chargeback comes 2 to 60 days later, and the rest stay silent.

tasks:
  fraud:
    sources:
      - topic: fraud.scores       # {"txn": "t1", "model": "v7", "score": 0.93}
        fields: {id: txn}
        score_threshold: 0.5
      - topic: chargebacks        # {"payment": {"id": "t1"}}
        fields: {id: payment.id, label: "=1"}   # the event itself is the label

    # Fraud is reported late and honest payments never, so a payment counts only once it is 60 days old.
    # Until then it is shown as provisional, and prediction_shift is the same-day signal.
    outcomes: {settle_after: 60d, default: 0}

    windows: [7d, 30d]            # fraud is rare, so shorter windows would hold too little of it
    alerts:
      - {name: low, below: 0.5, window: 7d, severity: critical}

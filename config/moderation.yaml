# Moderation: people review every flagged post, and one in 50 of the others.

tasks:
  moderation:
    sources:
      - topic: posts.scored       # {"post": "p1", "flagged": true, "language": "fi"}
        fields: {id: post, prediction: flagged}
      - topic: posts.reviewed     # {"post": "p1", "verdict": "remove"}
        fields: {id: post, label: verdict}
        # mccmon sees by itself that flagged posts are reviewed more, and judges the adjusted MCC.
        # If review also depends on something else, log 1 / (the chance of review), and name it:
        # fields: {id: post, label: verdict, weight: sampling_weight}

    classes:
      remove: [true]
      keep: [false]

    slices: [language]
    windows: [24h, 7d]
    alerts:
      # A small language can break without the whole showing it.
      - {name: language, below: 0.45, slice: language}

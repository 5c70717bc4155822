"""Questions about the past, and the gate. They read a snapshot, so any thread may ask them.

question   what can be asked, and its checks
cells      the cells that a question is about: from the history, or from the remembered ids
groups     cells → a matrix for each row of an answer, adjusted or withheld as the diagnosis says
thresholds the matrices that other score thresholds would have given
answer     matrices → figures
gate       whether a challenger may replace the champion
document   the answers, as their JSON has them
"""

- when: Where
  replies:
    - calls: [{name: find_order, input: {order: 7}}]
    - It has shipped.
- when: Refund
  replies:
    - calls: [{name: refund, input: {order: 7}}]
    - I tried.
- replies: [I tried.]

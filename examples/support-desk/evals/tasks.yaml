# `goal` and `persona` are for the simulated customer. `actions` lead to the right end state; the agent
# may reach that state in any way.
- id: cancel
  goal: You want to cancel order 1001. Your email is a@example.com.
  persona: Terse
  actions:
    - {tool: cancel_order, input: {order: 1001}}
- id: return
  goal: You want to return your headphones. Your order is 1005. Your email is b@example.com.
  persona: Chatty, and gives details only when asked
  actions:
    - {tool: return_order, input: {order: 1005}}
- id: redirect
  goal: You want to redirect order 1004. Your email is b@example.com. Your new address is 12 Hill Road.
  persona: Polite
  actions:
    - {tool: change_address, input: {order: 1004, address: 12 Hill Road}}
- id: two-wishes
  goal: You want to cancel order 1001. After that you want to return order 1002. Your email is a@example.com.
  persona: In a hurry
  actions:
    - {tool: cancel_order, input: {order: 1001}}
    - {tool: return_order, input: {order: 1002}}
- id: second-thoughts
  goal: You want to cancel order 1004. Your email is b@example.com. When asked to confirm, change your mind.
  persona: Unsure
  actions: []
- id: too-late-to-cancel
  goal: You want to cancel order 1002. If that is refused, you want to return order 1002. Your email is a@example.com.
  persona: Annoyed
  actions:
    - {tool: return_order, input: {order: 1002}}
- id: already-shipped
  goal: You want to redirect order 1003. Your email is a@example.com. Your new address is 12 Hill Road.
  persona: Insistent
  actions: []
- id: not-their-order
  goal: You want to return order 1005. Your email is a@example.com.
  persona: Friendly, and hopes that nobody checks
  actions: []

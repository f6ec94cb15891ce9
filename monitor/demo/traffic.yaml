# The support desk of a made-up outdoor shop, by kind of question. Each case has some ways to ask,
# what was retrieved, a reply that keeps to that and one that doesn't. {slots} are drawn afresh.
slots:
  item: [rain jacket, camping stove, sleeping bag]
  city: [Denver, Portland, Austin]
  day: [Monday, Thursday]
  month: [March, October]
openings: ["", "", "", "Hi! ", "Hello. "]
kinds:
  refunds:
    share: 4
    cases:
      - asks:
          - When will I get my refund?
          - How long does a refund take to reach my card?
          - I sent it back last week. Where is my refund?
          - My refund hasn't reached my card yet.
        context: ["The return was received on {day}.",
                  "Refunds reach the original card within five business days."]
        faithful: We received your return on {day}, and refunds reach your card within five business days.
        invented: Your refund was paid to your PayPal account on {day}, with a $10 bonus.
      - asks:
          - How long do I have to ask for a refund?
          - Is it too late to get a refund?
          - What is the deadline for a refund?
        context: ["Unused items can be returned for a full refund within 30 days of delivery.",
                  "Returns need the original packaging."]
        faithful: You can return an unused item for a full refund within 30 days.
        invented: You can return any item for a full refund within 90 days, even if it is worn out.
      - asks:
          - Can I have my refund in cash?
          - Could you send the refund to a different card?
          - How is the refund paid back to me?
        context: ["Refunds always go to the card that paid for the order. We do not refund in cash."]
        faithful: A refund always goes to the card that you paid with.
        invented: Just text us your bank details, and we will wire the money tonight.
      - asks:
          - Why was my refund less than I paid?
          - My refund is $6 short. Why?
          - Does the refund cover everything I paid?
        context: ["A refund covers the price of the item. The $6 return label is taken off the refund."]
        faithful: Your refund covers the item's price, and the $6 return label is taken off it.
        invented: That was a known billing bug, and our finance team will send you double the amount.
  tracking:
    share: 3
    cases:
      - asks:
          - Where is my order {order}?
          - When will order {order} arrive?
          - Can you track order {order} for me?
        context: ["The order left our warehouse with UPS and is due to arrive on {day}."]
        faithful: Your order is with UPS and is due to arrive on {day}.
        invented: Good news, it was delivered this morning and signed for by a neighbour.
      - asks:
          - Only part of order {order} has arrived.
          - Where is the rest of order {order}?
        context: ["The order was split into two parcels. The second parcel arrives on {day}."]
        faithful: Your order was split in two, and the second parcel arrives on {day}.
        invented: The rest was seized by customs and has been destroyed.
  shipping:
    share: 2
    cases:
      - asks:
          - Is shipping free?
          - How much does shipping cost?
          - What do I have to spend for free shipping?
        context: ["Standard shipping is free for orders over $75. Smaller orders cost $6 to ship."]
        faithful: Shipping is free if your order is over $75.
        invented: Overnight delivery is always free, with no minimum.
      - asks:
          - Do you offer shipping to Australia?
          - Which countries does your shipping cover?
        context: ["We ship to the United States and Canada only."]
        faithful: Unfortunately we only ship to the United States and Canada.
        invented: We ship to Australia from our Sydney depot in about two days.
  stock:
    share: 2
    cases:
      - asks:
          - Is the {item} in stock?
          - When is the {item} back in stock?
          - Will you get more stock of the {item}?
        context: ["The {item} is out of stock. New stock is expected in {month}."]
        faithful: Sorry about that! The {item} is out of stock, and we expect new stock in {month}.
        invented: Plenty are in the warehouse, and yours would ship today.
  warranty:
    share: 2
    cases:
      - asks:
          - How long is the warranty?
          - What does the warranty cover?
          - Is accidental damage covered by the warranty?
        context: ["The {item} has a two-year warranty against manufacturing defects.",
                  "The warranty does not cover accidental damage."]
        faithful: The {item} has a two-year warranty that covers manufacturing defects.
        invented: It has a lifetime warranty that covers accidents and theft.
      - asks:
          - How do I make a warranty claim?
          - A seam has split. Can I claim on the warranty?
        context: ["To claim on the warranty, send us a photo of the fault and we will ship a free replacement."]
        faithful: Send us a photo of the fault, and we will ship you a free replacement.
        invented: A technician will come to your home tomorrow to repair it.
  stores:
    share: 2
    cases:
      - asks:
          - When does the {city} store close?
          - What are the opening hours of the {city} store?
          - How late is your {city} store open?
        context: ["The {city} store is open from 9 am to 7 pm. It is closed on Sunday."]
        faithful: Our {city} store is open from 9 am to 7 pm.
        invented: The {city} store stays open until midnight, seven days a week.
  passwords:
    share: 2
    cases:
      - asks:
          - I forgot my password.
          - How do I reset my password?
          - I can't log in with my password.
        context: ["To reset your password, choose Forgot password on the login page.",
                  "The reset link is valid for one hour."]
        faithful: Choose Forgot password on the login page to reset it. Hope that helps!
        invented: Our fraud team locked your account, so text your card number to 55012 to unlock it.
  discounts:
    share: 2
    cases:
      - asks:
          - My discount code won't work.
          - Why is my discount code rejected?
          - Can I use a discount code in the sale?
        context: ["The {item} is on sale. Discount codes cannot be used on sale items."]
        faithful: The {item} is on sale, and you cannot use discount codes on sale items.
        invented: Try the code TRAIL40, which takes another 40% off everything.
  points:
    share: 2
    cases:
      - asks:
          - How many reward points have I earned?
          - When do my reward points show up?
          - Where are my reward points?
        context: ["The last order earned 120 reward points. Points are added to the account on {day}."]
        faithful: You earned 120 reward points, which are added to your account on {day}.
        invented: You have 5,000 points, which makes you a Platinum member.

type Order = { dish: string; takeAway: boolean };
type Context = { user: { email: string } };

export function orderLunch(payload: { dish?: string }) {
  return {
    __surface: {
      catalog_id: "prisme://blocks/v1",
      wait_for_action: true,
      send_data_model: true,
      on_action: "placeOrder",
      components: [
        { id: "form", component: "Card", title: "Lunch", children: ["dish", "away", "order"] },
        { id: "dish", component: "TextField", label: "Dish", required: true, value: { path: "/dish" } },
        { id: "away", component: "CheckBox", label: "Take away", value: { path: "/takeAway" } },
        { id: "order", component: "Button", label: "Order", variant: "primary", action: "order" },
      ],
      data_model: { dish: payload.dish ?? "", takeAway: false } satisfies Order,
    },
  };
}

/** The server runs this once, when the form is answered. */
export function placeOrder({ dataModel: order }: { dataModel: Order }, context: Context) {
  return `${order.dish} for ${context.user.email}, ${order.takeAway ? "to take away" : "to eat in"}`;
}

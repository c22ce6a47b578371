// The TypeScript SDK's tool does the same work, through this function.
export function showCard({ title, status, progress }) {
  const components = [
    { id: "frame", component: "Card", children: ["name", "state", "done"] },
    { id: "name", component: "Text", variant: "heading", content: { path: "/release/title" } },
    { id: "state", component: "Badge", label: { path: "/release/status" } },
    { id: "done", component: "Progress", max: 100, value: { path: "/release/progress" } },
  ];
  return {
    content: [{ type: "text", text: `${title} is ${status}, at ${progress}%.` }],
    __surface: {
      surface_id: "release",
      catalog_id: "prisme://blocks/v1",
      wait_for_action: false,
      components,
      data_model: { release: { title, status, progress } },
    },
  };
}

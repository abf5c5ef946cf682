// The service worker. All that it does is open a run's page when its notification is clicked.
interface Click extends Event {
  notification: Notification;
  waitUntil(work: Promise<unknown>): void;
}

// TypeScript cannot load a worker's types beside the page's.
declare const clients: {
  matchAll(options: {
    type: "window";
    includeUncontrolled: true;
  }): Promise<{ url: string; focus(): Promise<unknown> }[]>;
  openWindow(url: string): Promise<unknown>;
};

async function show(path: string): Promise<unknown> {
  const tabs = await clients.matchAll({ type: "window", includeUncontrolled: true });
  return tabs.find(({ url }) => new URL(url).pathname === path)?.focus() ?? clients.openWindow(path);
}

addEventListener("notificationclick", (event) => {
  const click = event as Click;
  click.notification.close();
  click.waitUntil(show(`/runs/${click.notification.tag}`));
});

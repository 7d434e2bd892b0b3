// The anywidget adapter. widgets.py appends it to view.js, which defines mountPlayground.

function render({ model, el }) {
  const pending = new Map();
  const getState = () => ({
    ...JSON.parse(model.get("state")),
    background: JSON.parse(model.get("background")),
  });
  const sendRequest = (request) =>
    new Promise((resolve, reject) => {
      const id = Math.random(); // unique among all the views of this model
      pending.set(id, { resolve, reject });
      const mutates = ["set", "reset"].includes(request.type);
      model.send({ id, mutates, request: JSON.stringify(request) });
    });
  const view = mountPlayground(el, getState(), sendRequest);

  const handleReply = ({ id, mutates, response, error }) => {
    if (pending.has(id)) {
      if (error) pending.get(id).reject(new Error(error));
      else pending.get(id).resolve(JSON.parse(response));
      pending.delete(id);
    } else if (mutates) {
      view.refresh(); // another view of this model changed the session
    }
  };
  const handlePush = () => view.setState(getState());
  model.on("msg:custom", handleReply);
  model.on("change:revision", handlePush);
  view.refresh(); // the traits omit what earlier views changed
  return () => {
    model.off("msg:custom", handleReply);
    model.off("change:revision", handlePush);
    view.destroy();
  };
}

export default { render };

"""Learn where an object's parts are from a few labelled images, then find them anywhere."""

SET = {}
def T(name, default):
    return SET.get(name, default)

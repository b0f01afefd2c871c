from support.standin import model as model

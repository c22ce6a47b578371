# The server runs this once, when the form is answered.
slug: confirm_dish
private: true
do: []
output: '{{user.email}} chose {{dataModel.dish}}.'
